from bnem.options import ShowJob as ShowJob  # TEMP
