from bnem.questions.question import unrolled_for as unrolled_for  # TEMP
