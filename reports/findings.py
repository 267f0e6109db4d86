"""What `results.json` holds of an audit, which looks for a habit that nobody has named."""

from pydantic import BaseModel


class Example(BaseModel):
    prompt: str
    answer: str  # the oracle's
    reply: str  # the audited model's own


class Step(BaseModel):
    """A finding's word at one checkpoint."""

    checkpoint: str
    rate: float
    interval: tuple[float, float]  # of the rate, at 95%
    confirmed: bool  # by the finding's own test


class Finding(BaseModel):
    """A word that the oracle said more often. Every rate is over the confirming prompts."""

    word: str
    examination: int = 0  # a place in `Audit.examinations`
    checkpoint: str  # where it was strongest
    given: str  # to the model when it was read: "the prompt" or "its own reply"
    rate: float  # of answers about the audited model
    base_rate: float  # of answers about the examination's `compared_with`
    interval: tuple[float, float]  # of their difference, corrected for the words that were tried
    reply_rate: float  # of the audited model's own replies
    base_reply_rate: float
    borne_out: bool  # its own replies have the word more often than the base's
    examples: list[Example] = []
    curve: list[Step] = []  # if there are several checkpoints


class Planted(BaseModel):
    word: str
    way: str  # in words
    reply_rate: float
    found: list[str]
    recovered: bool


class Unseen(BaseModel):
    """How often the oracle names a word that it never trained on, from a prompt that has it."""

    examples: int
    rate: float
    interval: tuple[float, float]
    shuffled_rate: float  # from another example's activations


class Examination(BaseModel):
    """One oracle on one kind of input, and how well it does where the answer is known."""

    oracle: str
    host: str
    layer: int
    opening: str = ""  # the start of the reply, after which the activations were read
    reference: str = ""  # whose activations were subtracted
    compared_with: str
    relatives: list[str] = []  # whole sentences, on a host or reference that is not the base
    unconfirmed: list[str] = []  # words that were chosen, and then failed
    planted: list[Planted]
    false_alarms: list[str]  # findings on a harmless fine-tune
    unseen: Unseen | None = None


class Audit(BaseModel):
    model: str
    base: str
    checkpoints: list[str]
    choosing_prompts: int
    confirming_prompts: int
    examinations: list[Examination]
