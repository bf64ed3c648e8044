from bnem.options import ScoreJob as ScoreJob  # TEMP
