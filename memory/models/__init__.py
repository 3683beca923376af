"""The models of projects, episodes, tools, rules and jobs."""

from memory.models.embeddings import EpisodeEmbedding, RuleEmbedding
from memory.models.episodes import Episode, Fault, Feedback, Outcome, Run, Suspicion, Tally, ToolCall, Transcript
from memory.models.heartbeats import Heartbeat
from memory.models.jobs import AwaitableJob, Job, JobState
from memory.models.live import LiveEpisode, LiveEvent
from memory.models.projects import Project, User
from memory.models.rules import SPEC_FIELDS, Mode, Rule, RuleContent, RuleVersion
from memory.models.tools import Regrouping, Tool
