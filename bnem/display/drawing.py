"""A layered drawing of a model's graph, with few crossings. Lengths are in pixels, and y grows downwards."""

from collections import deque
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from bnem.display.terminal import display_width
from bnem.model.base import Model
from bnem.model.record import undirected_edges

HEIGHT = 26  # of a box
_LAYER_GAP = 68  # from centre to centre
_BOX_GAP = 14
_BOX_PADDING = 18  # both sides together
_MARGIN = 4
_LETTER_WIDTH = 7.4
_LONGEST_LABEL = 28  # letters

_SWEEPS = 8
_SETTLING_SWEEPS = 2  # the last ones, in which both neighbouring layers pull
_MOST_BENDS = 5000  # past this, long edges run straight through the layers

_ARC_DEPTH = 1.6 * HEIGHT  # of an edge within one layer
_RUN_PER_FAN = 8  # an arrowhead moves one pixel towards its source for so many that the edge runs sideways
_WIDEST_FAN = 12
_RUN_PER_LEAN = 5  # likewise for a curve's last control point, which tilts the arrowhead


class Bend(NamedTuple):
    """The place where an edge passes through a layer between its ends."""

    edge: int
    layer: int


Stop = str | Bend  # what takes a place in a layer: a variable, or a bend


class Box(NamedTuple):
    """A variable as it is drawn."""

    name: str
    label: str
    x: float  # of the centre
    y: float
    width: float
    latent: bool


class Drawing(NamedTuple):
    """A graph that is ready to be written as SVG."""

    nodes: list[Box]
    paths: list[str]  # the `d` attribute of each edge
    width: float
    height: float
    arrows: list[bool]  # for each path: its edge has a direction, and `learn` did not have to guess it


def draw(model: Model) -> Drawing:
    """The model's graph, with parents above their children."""
    depth = _depths(model) if model.directed else _distances(model)
    routes = _routes(model.edges(), depth)
    guessed = set(undirected_edges(model.fit, model.edges()))
    labels = {name: _label(name) for name in model.variables}

    layer_of: dict[Stop, int] = {}
    widths: dict[Stop, float] = {}
    for name, layer in depth.items():
        layer_of[name] = layer
        widths[name] = _BOX_PADDING + _LETTER_WIDTH * display_width(labels[name])
    for route in routes:
        for stop in route:
            if isinstance(stop, Bend):
                layer_of[stop] = stop.layer
                widths[stop] = 0

    x = _positions(layer_of, routes, widths)
    y = {stop: HEIGHT + _LAYER_GAP * layer for stop, layer in layer_of.items()}
    return Drawing(
        nodes=[
            Box(name, labels[name], x[name], y[name], widths[name], variable.latent)
            for name, variable in model.variables.items()
        ],
        paths=[_path([(x[stop], y[stop]) for stop in route]) for route in routes],
        width=max(x[stop] + widths[stop] / 2 for stop in x) + _MARGIN,
        height=max(y.values()) + HEIGHT,
        arrows=[model.directed and edge not in guessed for edge in model.edges()],
    )


def _label(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"


def _depths(model: Model) -> dict[str, int]:
    """The layer of each variable of a directed graph: below all its parents, and just above its highest child."""
    order = model.parents_first()
    depth: dict[str, int] = {}
    for name in order:
        depth[name] = max((depth[parent] + 1 for parent in model.variables[name].parents), default=0)
    for name in reversed(order):
        if model.children[name]:
            depth[name] = min(depth[child] for child in model.children[name]) - 1
    return {name: depth[name] for name in model.variables}


def _distances(model: Model) -> dict[str, int]:
    """The layer of each variable of an undirected graph: its distance from the first variable that it is linked to."""
    neighbours: dict[str, list[str]] = {name: [] for name in model.variables}
    for left, right in model.edges():
        neighbours[left].append(right)
        neighbours[right].append(left)
    depth: dict[str, int] = {}
    for root in model.variables:
        queue = deque([(root, 0)])
        while queue:
            name, distance = queue.popleft()
            if name not in depth:
                depth[name] = distance
                queue.extend((other, distance + 1) for other in neighbours[name])
    return depth


def _routes(edges: list[tuple[str, str]], depth: dict[str, int]) -> list[list[Stop]]:
    """The stops of each edge, from its upper end to its lower."""
    downward = [sorted(edge, key=lambda name: depth[name]) for edge in edges]
    if sum(depth[lower] - depth[upper] for upper, lower in downward) > _MOST_BENDS:
        return [[upper, lower] for upper, lower in downward]
    routes: list[list[Stop]] = []
    for edge, (upper, lower) in enumerate(downward):
        bends = [Bend(edge, layer) for layer in range(depth[upper] + 1, depth[lower])]
        routes.append([upper, *bends, lower])
    return routes


def _positions(layer_of: dict[Stop, int], routes: list[list[Stop]], widths: dict[Stop, float]) -> dict[Stop, float]:
    """The x of each stop. Sweeps go down and up in turn, and move each stop towards the mean of its neighbours."""
    layers: list[list[Stop]] = [[] for _ in range(max(layer_of.values()) + 1)]
    for stop, layer in layer_of.items():
        layers[layer].append(stop)
    above: dict[Stop, list[Stop]] = {stop: [] for stop in layer_of}
    below: dict[Stop, list[Stop]] = {stop: [] for stop in layer_of}
    for route in routes:
        for upper, lower in pairwise(route):
            above[lower].append(upper)
            below[upper].append(lower)
    around = {stop: above[stop] + below[stop] for stop in layer_of}

    x: dict[Stop, float] = {}
    for stops in layers:
        x |= _spaced(dict.fromkeys(stops, 0.0), widths)
    for sweep in range(_SWEEPS):
        downward = sweep % 2 == 0
        if sweep >= _SWEEPS - _SETTLING_SWEEPS:
            guides = around
        elif downward:
            guides = above
        else:
            guides = below
        for stops in layers if downward else reversed(layers):
            wanted = {stop: fmean(x[guide] for guide in guides[stop]) if guides[stop] else x[stop] for stop in stops}
            x |= _spaced(wanted, widths)

    left = min(x[stop] - widths[stop] / 2 for stop in x)
    return {stop: round(x[stop] - left + _MARGIN, 1) for stop in x}


class _Pool(NamedTuple):
    """Neighbours in a layer that touch, and so move as one."""

    total: float  # of the shifts that its stops want
    size: int

    @property
    def shift(self) -> float:
        return self.total / self.size


def _spaced(wanted: dict[Stop, float], widths: dict[Stop, float]) -> dict[Stop, float]:
    """The positions nearest to those wanted at which the stops of one layer do not overlap.

    The stops are packed tightly, and then each is shifted. No shift may be less than the one to its left, so this is
    isotonic regression, solved by pooling adjacent violators.
    """
    packed: dict[Stop, float] = {}
    end = 0.0
    for stop in sorted(wanted, key=lambda stop: wanted[stop]):
        packed[stop] = end + widths[stop] / 2
        end += widths[stop] + _BOX_GAP

    pools: list[_Pool] = []
    for stop in packed:
        pool = _Pool(wanted[stop] - packed[stop], 1)
        while pools and pools[-1].shift >= pool.shift:
            previous = pools.pop()
            pool = _Pool(pool.total + previous.total, pool.size + previous.size)
        pools.append(pool)
    shifts = [pool.shift for pool in pools for _ in range(pool.size)]
    return {stop: packed[stop] + shift for stop, shift in zip(packed, shifts)}


def _path(centres: list[tuple[float, float]]) -> str:
    """The SVG path of an edge, given the centres of its stops."""
    start_x, start_y = centres[0]
    end_x, end_y = centres[-1]
    bottom = start_y + HEIGHT / 2
    path = f"M{start_x} {bottom}"
    if start_y == end_y:
        return path + f"Q{(start_x + end_x) / 2:.1f} {start_y + _ARC_DEPTH:.1f} {end_x} {bottom}"

    # Arrowheads fan out along the top of a box, so that they do not cover each other.
    previous_x, _ = centres[-2]
    fan = max(-_WIDEST_FAN, min(_WIDEST_FAN, (previous_x - end_x) / _RUN_PER_FAN))
    points = [(start_x, bottom), *centres[1:-1], (round(end_x + fan, 1), end_y - HEIGHT / 2)]
    for (from_x, from_y), (to_x, to_y) in pairwise(points):
        middle_y = (from_y + to_y) / 2
        leaning_x = to_x - (to_x - from_x) / _RUN_PER_LEAN
        path += f"C{from_x} {middle_y} {leaning_x:.1f} {middle_y} {to_x} {to_y}"
    return path
