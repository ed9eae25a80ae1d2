"""GraphDefs as text, for graphs that TensorFlow would not build, or not quickly."""

FLOAT, INT = "type: DT_FLOAT", "type: DT_INT32"


def fields(op, name, inputs, attrs):
    listed = [f'name: "{name}" op: "{op}"', *(f'input: "{each}"' for each in inputs)]
    listed += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return " ".join(listed)


def node(op, name, *inputs, **attrs):
    return f"node {{ {fields(op, name, inputs, attrs)} }}\n"


def body_node(op, name, *inputs, **attrs):
    return f"node_def {{ {fields(op, name, inputs, attrs)} }}\n"


def dims(sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def constant(name, dtype, sizes, value):
    tensor = f"dtype: {dtype} tensor_shape {{ {dims(sizes)} }} {'' if 0 in sizes else value}"
    return node("Const", name, dtype=f"type: {dtype}", value=f"tensor {{ {tensor} }}")


def floats(name, sizes=()):
    return constant(name, "DT_FLOAT", sizes, "float_val: 1")


def ints(name, value, sizes=()):
    return constant(name, "DT_INT32", sizes, f"int_val: {value}")


def function(name, result, *body):
    """From the float `x` to the float `y`."""
    ends = f'input_arg {{ name: "x" {FLOAT} }} output_arg {{ name: "y" {FLOAT} }}'
    return f"""function {{ signature {{ name: "{name}" {ends} }}
        {"".join(body)} ret {{ key: "y" value: "{result}" }} }}\n"""


def nested_calls(depth, calls_each=1, name="call"):
    """The node `y` calls f1, which calls f2, and so on. The last function squares."""
    text = ""
    for level in range(1, depth):
        tensors = ["x", *(f"{name}{i}:y:0" for i in range(calls_each))]
        calls = [body_node(f"f{level + 1}", f"{name}{i}", tensors[i]) for i in range(calls_each)]
        text += function(f"f{level}", tensors[-1], *calls)
    text += function(f"f{depth}", "square:z:0", body_node("Mul", "square", "x", "x", T=FLOAT))
    return floats("x") + node("f1", "y", "x") + f"library {{ {text} }}"
