from dataclasses import dataclass
@dataclass
class Request:
    query: str; max_tokens: int; budget: str; reranker: str; where: object; situation: object; gated: bool
def recall(*a): ...
