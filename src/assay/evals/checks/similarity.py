"""The `similarity` check."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from assay.core.answers import Answer
from assay.core.concurrency import gather_or_cancel
from assay.core.files.cells import as_text
from assay.core.masking import mask
from assay.core.metrics import MEAN, SLACK, Metric
from assay.core.models import Share, problem_at
from assay.core.score import Score
from assay.core.sentences import ANY_WORD
from assay.evals.calls.caller import Budget, CallSession
from assay.evals.calls.model import ModelClient, ModelConfig
from assay.evals.calls.prices import Price
from assay.evals.cases.case import Case
from assay.evals.checks.base import Comparison
from assay.evals.checks.reading import comparable, standing
from assay.evals.scorer import Setup

LONGEST_TEXT = 100_000
TEXTS_PER_CALL = 32


class Similarity(Comparison):
    """How like the expected text the answer is, from 0 to 1. It measures wording, and is blind to being right."""

    type: Literal["similarity"] = "similarity"
    method: Literal["chrf", "rouge_l", "embedding"] = Field("chrf", description="How likeness is measured.")
    min: Share | None = Field(None, gt=0, description="The least likeness that passes. Only a measure can do without.")
    model: str | None = Field(None, description="The model that makes the embeddings.")
    endpoint: str | None = Field(None, description="An OpenAI-compatible server for the embeddings.")
    api_key: str | None = Field(None, repr=False, description="The key for the embeddings, as ${VAR}.")
    price: Price | None = Field(None, description="What the embeddings cost.")

    _budget: Budget | None = None
    # By text: its vector, or what went wrong.
    _vectors: dict[str, list[float] | str] = {}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.min is None and self.role != "measure":
            raise problem_at("min", "say how alike is enough, as in min: 0.4, or add `role: measure`.")
        if (self.method == "embedding") != bool(self.model):
            raise problem_at("model", "a model goes with `method: embedding`, and only with that.")
        return self

    @cached_property
    def embedder(self) -> ModelConfig | None:
        return ModelConfig(**self.model_dump(include={"model", "endpoint", "api_key", "price"})) if self.model else None

    def prepare(self, setup: Setup) -> None:
        self.require_texts(setup)
        if self.embedder:
            self.embedder.require_access()

    def spend_from(self, budget: Budget) -> None:
        self._budget = budget

    def matches_expectation(self, case: Case) -> bool:
        return False

    def metrics(self) -> Mapping[str, Metric]:
        return {MEAN: Metric(unit="number", least=-1 if self.model else 0, lower_is_better=self.negate)}

    def skipped(self, case: Case, reason: str) -> Score:
        return Score("skipped", reason, metrics={MEAN: None if self.negate else 0})

    def expect(self, answers: Sequence[tuple[Case, Answer]]) -> None:
        if self.model:
            self._vectors = {}
            self._embed([text for case, answer in answers if self.applies(case) for text in self._texts(case, answer)])

    def _texts(self, case: Case, answer: Answer) -> list[str]:
        return [standing(text).strip() for text in (answer.text, *map(as_text, self.accepted(case)))]

    def score(self, case: Case, answer: Answer) -> Score:
        given, *references = texts = self._texts(case, answer)
        if max(map(len, texts)) > LONGEST_TEXT:
            return Score.error(f"a text of over {LONGEST_TEXT:,} characters is not compared. Use `extract` for a part.")
        if self.model and given:
            self._embed(texts)
            if fault := next((vector for text in texts if isinstance(vector := self._vectors.get(text), str)), None):
                return Score.error(f"the embedding failed: {fault}")
        value = max(self._likeness(given, reference) if given and reference else 0 for reference in references)
        reason, metrics = f"{self.method} is {value:.3f}", {MEAN: value}
        if self.min is None:
            return Score("not_applicable", reason, value, metrics=metrics)
        return Score.of(value >= self.min - SLACK, f"{reason}, needs {self.min:g}", value=value, metrics=metrics)

    def _likeness(self, given: str, reference: str) -> float:
        if self.method == "chrf":
            return float(_chrf().sentence_score(given, [reference]).score) / 100
        if self.method == "rouge_l":
            from rapidfuzz.distance import Indel

            # Twice the longest common subsequence over both lengths, which is ROUGE-L's F1.
            words = [ANY_WORD.findall(comparable(text)) for text in (given, reference)]
            return Indel.normalized_similarity(*words) if all(words) else 0
        first, second = (np.array(self._vectors[text]) for text in (given, reference))
        return float(np.clip(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1), -1, 1))

    def _embed(self, texts: list[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if 0 < len(text) <= LONGEST_TEXT and text not in self._vectors]
        if not (new and (config := self.embedder)):
            return

        async def embed(client: ModelClient, batch: list[str]) -> None:
            vectors = await client.embed([mask(text) for text in batch])
            self._vectors.update(
                dict.fromkeys(batch, vectors) if isinstance(vectors, str) else zip(batch, vectors, strict=True)
            )

        async def embed_all() -> None:
            async with CallSession([config], self._budget) as session:
                client = ModelClient("the embedding model", config, session)
                await gather_or_cancel(
                    embed(client, new[at : at + TEXTS_PER_CALL]) for at in range(0, len(new), TEXTS_PER_CALL)
                )

        asyncio.run(embed_all())


@cache
def _chrf() -> Any:
    from sacrebleu.metrics import CHRF

    return CHRF(lowercase=True)
