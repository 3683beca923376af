"""The models of access, review and enforcement."""

from governance.models.access import Invitation, Member, Role, Token
from governance.models.audit import AuditEvent, AuditHead
from governance.models.backtests import Backtest, BacktestPart
from governance.models.enforcement import Bundle, Decision, Flag, Verdict
from governance.models.holds import Hold
from governance.models.proposals import Candidate, Evidence, Example, Proposal, Review
