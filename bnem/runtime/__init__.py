"""TEMP"""  # TEMP
