from bnem.questions.solver import number_spans as number_spans  # TEMP
