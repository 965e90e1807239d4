"""Drawing with matplotlib from a request in words. The pictures are saved in the current folder.

yobu ask HuggingFaceTB/SmolLM2-1.7B-Instruct "Draw a clown face with a blue nose." --tools examples/drawing.py
yobu ask HuggingFaceTB/SmolLM2-1.7B-Instruct "画出函数 y=x**3 的图像" --tools examples/drawing.py
"""

import ast

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Circle

_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}
_FUNCTIONS = {name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "abs")}


def draw_clown_face(face_color="yellow", eye_color="black", nose_color="red", nose_size=0.15, smiling=True):
    """Draw a clown's face."""
    figure = Figure()
    axes = figure.add_subplot(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect=1)
    axes.set_axis_off()
    axes.add_patch(Circle((0, 0), 1, color=face_color))
    for x in (-0.35, 0.35):
        axes.add_patch(Circle((x, 0.35), 0.1, color=eye_color))
    axes.add_patch(Circle((0, 0), nose_size, color=nose_color))
    axes.add_patch(Arc((0, -0.3 if smiling else -0.65), 1, 0.6, angle=180 * smiling, theta2=180, linewidth=5))
    figure.savefig("clown.png")
    return "Saved the drawing as clown.png."


def plot_function(expression: str, x_min: float = -5, x_max: float = 5) -> str:
    """Plot the graph of a mathematical function.

    Args:
        expression: A formula in x, such as sin(x) + x**2.
    """
    x = np.linspace(x_min, x_max, 400)
    formula = expression.rpartition("=")[2].replace("^", "**").strip()
    y = _value(ast.parse(formula, mode="eval").body, x)
    figure = Figure()
    figure.add_subplot(title=f"y = {formula}").plot(x, np.broadcast_to(y, x.shape))
    figure.savefig("plot.png")
    return "Saved the graph as plot.png."


def _value(node: ast.expr, x: np.ndarray) -> np.ndarray | float:
    """The model's text is parsed and never run: anything but arithmetic is an error."""
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name("x" | "pi" | "e" as name):
            return {"x": x, "pi": np.pi, "e": np.e}[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, x)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_value(left, x), _value(right, x))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(argument, x))
    raise ValueError(f"{ast.unparse(node)} is not arithmetic in x.")
