"""The models of reflections, policies, uploads, suggestions and the judge."""

from reflection.models.judgements import Judgement, Sign
from reflection.models.mining import Mining
from reflection.models.policies import Passage, PolicyDocument
from reflection.models.reflections import (
    ComparedVersion,
    Diagnosis,
    Gap,
    ModelCall,
    Operation,
    Priority,
    Reflection,
    Vote,
)
from reflection.models.spans import Span, Trace
from reflection.models.suggestions import CandidateSearch, ModelDraft, Question, Translation
from reflection.models.uploads import Upload, UploadChunk, UploadedEpisode, UploadPart
