"""Evaluation's host arithmetic runs on one thread.

Its products are small. BLAS threads that wait for a busy core double the time, and
their number would show in the last digits of the estimates.
"""

import scipy.linalg  # noqa: F401  # Its BLAS must be loaded to be limited.
from threadpoolctl import ThreadpoolController

on_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
