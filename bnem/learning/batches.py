# TEMP
from bnem.learning.record import batches_after as batches_after
from bnem.learning.record import is_fitted_on as is_fitted_on
from bnem.learning.record import require_new_batch as require_new_batch
from bnem.learning.record import was_updated as was_updated
