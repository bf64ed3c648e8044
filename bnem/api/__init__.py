"""One module for each job.

`run_fit` is the job of fit, on a model and checked options. The command and the public function `fit` both call it.
"""
