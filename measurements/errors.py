"""The ways that a run stops short of a verdict."""


class BadInput(ValueError):
    """A setting or file that cannot be used. The message names it."""


class NotRun(Exception):
    """Evidence that could not be had here. The message gives the cause, then the remedy."""


class Unfit(BadInput, NotRun):
    """A checkpoint or adapter that does not suit its role. In a run, only its own claims stop."""


class NotApplicable(NotRun):
    """Evidence that cannot bear on the claim on any machine, so nothing is missing."""


class ReleasedMissing(NotRun):
    """A file of the authors' could be neither found nor downloaded."""


class FailedCheck(Exception):
    """Numbers that failed their spot check, where no control is there to mark them invalid."""
