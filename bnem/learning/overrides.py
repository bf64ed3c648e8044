"""Flags that say what the model file could have said: --latent, --fixed, --prior-weight and --states."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bnem.data.matching import share_declared_states
from bnem.errors import BnemError, listing, refuse
from bnem.model.base import Model
from bnem.model.field import Clique, MarkovField
from bnem.model.keeping import kept_with_model
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import with_stand_ins
from bnem.options import FitOptions
from bnem.variable import Variable, numbered_states


@kept_with_model
def with_latent(model: Model, names: tuple[str, ...]) -> Model:
    """The model under --latent, which is the one override of the jobs that do not learn."""
    return with_overrides(model, FitOptions(latent=names))


def with_overrides(model: Model, options: FitOptions) -> Model:
    """The model as if its file had said what the flags say. A range of --states is only checked."""
    options.require_kind(model.kind)
    model = _marked(model, options.latent, options.fixed)
    if options.state_counts:
        model = resized(model, options.state_counts)
    if sweep := options.sweep:
        for count in sweep.counts:
            largest = resized(model, {sweep.variable: count})  # refuses a count before the data is read
        if model.variables[sweep.variable].needs_states:
            model = largest
    model = share_declared_states(model)
    if isinstance(model, BayesianNetwork):
        if options.prior_weight is not None:
            model = _weighted(model, options.prior_weight)
        refuse(model.unbacked_knowledge())
        _require_something_to_smooth(model, options)
    _require_latent_states(model)
    return model


def _require_something_to_smooth(network: BayesianNetwork, options: FitOptions) -> None:
    if (options.alpha or options.ess) and not any(network.family(name).takes_pseudo_counts for name in network.lowered):
        flag = "--alpha" if options.alpha else "--ess"
        raise BnemError(
            f"{flag} smooths tables and noisy-MAX strengths, and this model has none. Leave it out. "
            "A logistic or ordinal variable is smoothed by its own `ridge`."
        )


def _marked(model: Model, latent: Collection[str], fixed: Collection[str]) -> Model:
    if not latent and not fixed:
        return model
    variables = dict(model.variables)
    for name in latent:
        variables[name] = replace(model.variable(name, "--latent"), latent=True)
    for name in fixed:
        model.variable(name, "--fixed")  # refuses an unknown name
        variables[name] = replace(variables[name], fixed=True)
    if model.sequence is not None:
        variables = with_stand_ins(variables)
    return replace(model, variables=variables)


def _require_latent_states(model: Model) -> None:
    for name, variable in model.variables.items():
        if variable.latent and variable.needs_states:
            raise BnemError(
                f"Variable {name} is latent, so the data cannot give its states. Declare them, "
                f"or pass --states {name}=2."
            )


def resized(model: Model, counts: Mapping[str, int]) -> Model:
    """The model with other counts of states for some latent variables, less the parameters that involve them."""
    for name in counts:
        if model.variable(name, "--states").continuous:
            raise BnemError(
                f"--states sets a count of states, and {name} is a number. "
                "For a mixture, add a latent variable with states as its parent."
            )
        if not model.variable(name, "--states").latent:
            raise BnemError(
                f"--states sets the count of a latent variable, and {name} is not one. Add --latent {name}."
            )
    changed = {}
    for name, count in _with_tied(model, counts).items():
        variable = model.variables[name]
        if count != len(variable.states):
            changed[name] = replace(variable, states=numbered_states(count), numbered=True, values={}, bins=())
    if isinstance(model, MarkovField):
        return _resized_field(model, changed)
    assert isinstance(model, BayesianNetwork)
    return _resized_network(model, changed)


def _with_tied(model: Model, counts: Mapping[str, int]) -> dict[str, int]:
    """The counts, and the same for the latent variables whose states are tied to theirs."""
    implied = {}
    for group in model.state_groups():
        given = [counts[name] for name in group if name in counts]
        for name in group:
            if given and model.variables[name].latent:
                implied[name] = given[-1]
    return {**implied, **counts}


def _resized_field(field: MarkovField, changed: dict[str, Variable]) -> MarkovField:
    stale = [clique for clique in field.cliques if changed.keys() & clique.variables]
    if featured := [clique.label for clique in stale if clique.features]:
        raise BnemError(f"--states would not fit the features of {listing(featured)}. Edit the model instead.")
    cliques = tuple(Clique(clique.variables) if clique in stale else clique for clique in field.cliques)
    return replace(field, variables={**field.variables, **changed}, cliques=cliques)


def _resized_network(network: BayesianNetwork, changed: dict[str, Variable]) -> BayesianNetwork:
    families = {}
    for name, family in network.families.items():
        if changed.keys().isdisjoint(network.scope(name)):
            families[name] = family
        elif _is_experts(network, name):
            raise BnemError(f"--states would discard the expert's table of {name}. Edit the model instead.")
        elif name not in network.tables:
            families[name] = family.unlearned()
    return replace(network, variables={**network.variables, **changed}, families=families)


def _is_experts(network: BayesianNetwork, name: str) -> bool:
    """Whether a variable's parameters are more than a start: some are fixed, impossible, or carry a prior's weight."""
    variable = network.variables[name]
    if variable.fixed or variable.prior_weight:
        return True
    return name in network.tables and network.tables[name].has_expert_rows


def _weighted(network: BayesianNetwork, weight: float) -> BayesianNetwork:
    """The network under --prior-weight. A variable's own weight stands, unless that flag put it there earlier."""
    given = [name for name, table in network.tables.items() if table.given.any()]
    if not given:
        raise BnemError("--prior-weight weighs the model's tables, and this model has none.")
    earlier = (network.fit or {}).get("options", {}).get("prior_weight")
    variables = dict(network.variables)
    for name in given:
        if variables[name].prior_weight in (None, earlier):
            variables[name] = replace(variables[name], prior_weight=weight)
    return replace(network, variables=variables)
