from bnem.questions.answer import Answer as Answer  # TEMP
from bnem.questions.findings import findings_of as findings_of  # TEMP
