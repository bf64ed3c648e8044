"""The other tools, each as a process that reads a CSV file and saves its tables.

python -m benchmarks.peers pyagrum START.bifxml DATA OUT.bifxml ITERATIONS
python -m benchmarks.peers stepmix DATA OUT.json
"""

import json
import sys
from pathlib import Path


def pyagrum(start: str, data: str, out: str, iterations: str) -> None:
    """Some iterations of EM with one pseudo-count, from a given network."""
    import pyagrum as gum

    network = gum.loadBN(start)
    learner = gum.BNLearner(data, network, [""])  # a blank is a state unless it is named here
    learner.useSmoothingPrior(1)
    learner.useEMWithDiffCriterion(1e-300, 0)
    learner.EMsetMaxIter(int(iterations))
    fitted = learner.learnParameters(network.dag(), False)  # False: no prior from the score
    gum.saveBN(fitted, out)


def stepmix(data: str, out: str) -> None:
    """One start of five latent classes, saved as a bnem model."""
    import pandas as pd
    from stepmix.stepmix import StepMix

    frame = pd.read_csv(data) - 1
    model = StepMix(5, measurement="categorical_nan", n_init=1, random_state=0, progress_bar=0).fit(frame)
    parameters = model.get_parameters()
    tables = parameters["measurement"]["pis"].reshape(5, frame.shape[1], -1)
    variables = {"Class": {"states": 5, "latent": True, "cpt": parameters["weights"].tolist()}}
    for index, name in enumerate(frame):
        rows = [{"given": {"Class": own + 1}, "p": p.tolist()} for own, p in enumerate(tables[:, index])]
        variables[name] = {"states": tables.shape[2], "parents": ["Class"], "cpt": rows}
    Path(out).write_text(json.dumps({"variables": variables}))


if __name__ == "__main__":
    {"pyagrum": pyagrum, "stepmix": stepmix}[sys.argv[1]](*sys.argv[2:])
