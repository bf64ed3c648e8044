from bnem.options import LearnJob as LearnJob  # TEMP
