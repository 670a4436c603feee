"""All that may be asked of the daemon over its socket: for each part, its methods."""

_CALLS = {
    "memories": """retain recall reflect list_memories get edit forget forget_document delete_bank rename_bank banks
        health numbered""",
    "browsing": "memories in_order documents provenance sources log entities merge_entities retract restore pin rate",
    "history": "recap calendar last_before explained files_edited",
    "reading": "open part titles",
    "searcher": "find",
    "projects": "bank_names",
    "forgetting": """related was_erased edit forget matching forget_matching rules_going_with forget_document
        delete_bank rules_after_an_edit""",
    "intake": "deliver",
    "archive": "export banks_in restore back_up rebuild_indexes",
    "rulebook": "rules lessons listed get add confirm edit remove teach",
    "profiles": "get change directives save_directive delete_directive",
    "pages": "listed get search save delete refresh",
    "worker": "listed counts retry try_again finish estimate tokens_a_day learn_history",
    "meter": "usage weeks days",
    "tokens": "create listed revoke end_session has_ended",
    "agents": "scope scope_of context briefing primer against_the_code commands_run learned_here why why_in",
    "recorder": "import_transcripts set_paused unfollow",
    "sources": "notes forget_notes",
    "sync": """link unlink push preview shared waiting joining is_searched_live forget_there step flush
        problems hindrances no_longer_shared""",
    "backups": "set_aside copies_with delete_set_aside upgrade_copies",
    "replica": "count_others remove_others",
    "daemon": """status check_llm verify_database recent_damage examine restore back_up_if_due retry_model catch_up
        read_transcripts wait_for_vectors use_tool usual_budget""",
}
CALLS = {part: frozenset(methods.split()) for part, methods in _CALLS.items()}
