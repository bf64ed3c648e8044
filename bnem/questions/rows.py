from bnem.questions.answer import rows_of as rows_of  # TEMP
