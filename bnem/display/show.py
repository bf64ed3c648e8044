from bnem.display.summaries import model_text as model_text  # TEMP
