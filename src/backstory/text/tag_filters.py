"""A request's filter on tags, checked."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from backstory.core.records import TagRule
from backstory.core.tags import TagsMatch, tag_rule
from backstory.text.clean import label

Tags = Annotated[list[Annotated[str, Field(max_length=200), AfterValidator(label)]], Field(max_length=200)]


class TagGroup(BaseModel):
    tags: Tags | None = None
    match: TagsMatch | None = "any_strict"
    all_of: list["TagGroup"] | None = Field(None, alias="and", max_length=100)
    any_of: list["TagGroup"] | None = Field(None, alias="or", max_length=100)
    negated: "TagGroup | None" = Field(None, alias="not")

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if sum(map(bool, (self.tags is not None, self.all_of, self.any_of, self.negated))) != 1:
            raise ValueError("a tag group needs exactly one of tags, and, or, not")
        return self

    def rule(self) -> TagRule:
        if self.negated:
            return TagRule(test="not", parts=(self.negated.rule(),))
        if self.tags is not None:
            return tag_rule(self.tags, self.match or "any_strict") or TagRule(test="and")
        return TagRule(
            test="or" if self.any_of else "and", parts=tuple(part.rule() for part in self.any_of or self.all_of or ())
        )


class TagFilter(BaseModel):
    tags: Tags | None = None
    tags_match: TagsMatch = "any"
    tag_groups: list[TagGroup] | None = Field(None, max_length=100)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.tags and self.tag_groups:
            raise ValueError("send either tags or tag_groups")
        return self

    def rule(self) -> TagRule | None:
        if self.tag_groups:
            return TagRule(test="and", parts=tuple(group.rule() for group in self.tag_groups))
        return tag_rule(self.tags, self.tags_match)
