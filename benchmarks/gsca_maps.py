"""Draws the paper's Figure 7 for nask-fast: each group's attention from one query cell, and the channel weights."""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

from nask import NASKInferencer


@torch.no_grad()
def draw_attention_maps(photo: Path, destination: Path) -> None:
    """Write the figure for `photo` to `destination`, and print GSCA's relative effect on the features."""
    inferencer, activations = NASKInferencer(device='cpu', dtype=torch.float32), []
    gsca = inferencer.model.neck.attention
    gsca.register_forward_hook(lambda module, inputs, output: activations.append((inputs[0], output)))
    (prediction,) = inferencer(photo)['predictions']
    ((features, output),) = activations
    size = np.array([prediction['width'], prediction['height']])
    queries = {'text': np.reshape(prediction['polygons'][0], (-1, 2)).mean(0), 'background': 0.08 * size}
    theta, phi = (projection(features)[0].unflatten(0, (gsca.groups, -1)) for projection in (gsca.theta, gsca.phi))

    figure = Figure(figsize=(11, 4.6), dpi=90, layout='constrained')
    grid = figure.add_gridspec(3, gsca.groups + 1, height_ratios=(3, 3, 1.4))
    for row, (name, point) in enumerate(queries.items()):
        query_column, query_row = (point / size * features.shape[:1:-1]).astype(int)
        # Equation 1's rows for that cell, summed over the group's channels on both sides.
        maps = theta[..., query_row, query_column].sum(1)[:, None, None] * phi.sum(1)
        for index, panel in enumerate([Image.open(photo), *maps]):
            axes, color_limit = figure.add_subplot(grid[row, index]), float(maps[index - 1].abs().max())
            color_options: dict = {'cmap': 'RdBu_r', 'vmin': -color_limit, 'vmax': color_limit} if index else {}
            axes.imshow(panel, extent=(0, size[0], size[1], 0), **color_options)
            axes.plot(*point, '+', color='lime', markersize=12, markeredgewidth=2)
            axes.set(xticks=[], yticks=[], title=f'Group {index}' if index else f'A query on the {name}')
    weights = gsca.excite(features.mean((2, 3))).softmax(1)[0]
    axes = figure.add_subplot(grid[2, :])
    axes.bar(range(len(weights)), weights * len(weights))
    axes.set(xlabel='Channel', ylabel='Weight', xmargin=0.005)
    figure.savefig(destination)
    print(f'GSCA changes the features by {100 * (output - features).norm() / features.norm():.0f}% of their norm.')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('photo', type=Path)
    parser.add_argument('destination', type=Path)
    draw_attention_maps(**vars(parser.parse_args()))
