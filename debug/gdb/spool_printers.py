"""Shows spool's tensors and shapes in gdb: `source spool_printers.py`.

It only reads memory, so it works on a core file too.
"""

import itertools
import re
from collections.abc import Callable

import gdb
import gdb.printing

SHOWN = 8
DTYPES = [
    ("float32", "float"),
    ("float64", "double"),
    ("int32", "int"),
    ("int64", "long"),
    ("uint8", "unsigned char"),
    ("bool", "bool"),
    ("float16", "unsigned short"),
    ("bfloat16", "unsigned short"),
]


def integers(vector: gdb.Value) -> list[int]:
    """A SmallVector of sizes or strides. The limit guards against one that is not yet made."""
    return [int(vector["data_"][i]) for i in range(min(int(vector["size_"]), 32))]


def first_values(array: gdb.Value, shape: list[int], element: str) -> list[str]:
    storage = array["storage_"]["object_"].cast(gdb.lookup_type("spool::detail::Storage").pointer())
    data = (storage["data_"] + array["offset_"]).cast(gdb.lookup_type(element).pointer())
    strides = integers(array["strides_"])
    positions = itertools.product(*(range(min(size, SHOWN)) for size in shape))
    values = [
        data[sum(index * stride for index, stride in zip(position, strides))]
        for position in itertools.islice(positions, SHOWN)
    ]
    return [f"{float(v):.6g}" if element in ("float", "double") else str(int(v)) for v in values]


def operator_name(node: gdb.Value) -> str:
    """The Operator's class, from the symbol of its node's virtual table."""
    table = int(node.cast(gdb.lookup_type("unsigned long").pointer()).dereference())
    symbol = gdb.execute(f"info symbol {table}", to_string=True)
    match = re.search(r"NodeOf<(?:[^<>]*::)?(\w+)", symbol)
    return match[1] if match else "?"


def describe_tensor(tensor: gdb.Value) -> str:
    handle = tensor["impl_"]["object_"]
    if not handle:
        return "Tensor(undefined)"
    impl = handle.cast(gdb.lookup_type("spool::detail::TensorImpl").pointer()).dereference()
    array = impl["array"]
    shape = integers(array["shape_"]["sizes_"])
    dtype, element = DTYPES[int(array["dtype_"])]
    if int(array["device_"]["id_"]):
        values = ["on a device"]
    elif element == "unsigned short":
        values = ["..."]
    else:
        values = first_values(array, shape, element) + ["..."] * (int(array["numel_"]) > SHOWN)
    text = f"Tensor({shape}, {dtype}, {{{', '.join(values)}}}"
    if impl["lod"]["shared_"]["object_"]:
        text += ", with a LoD"
    if node := impl["edge"]["node"]["object_"]:
        text += f", op={operator_name(node)}"
    elif impl["requires_grad"]:
        text += ", requires_grad"
    return text + ")"


def describe_shape(shape: gdb.Value) -> str:
    return str(integers(shape["sizes_"]))


class Printer:
    def __init__(self, describe: Callable[[gdb.Value], str], value: gdb.Value) -> None:
        self._describe = describe
        self._value = value

    def to_string(self) -> str:
        try:
            return self._describe(self._value)
        except (gdb.MemoryError, IndexError):
            return "<not yet constructed>"


printers = gdb.printing.RegexpCollectionPrettyPrinter("spool")
printers.add_printer("Tensor", "^spool::Tensor$", lambda value: Printer(describe_tensor, value))
printers.add_printer("Shape", "^spool::Shape$", lambda value: Printer(describe_shape, value))
gdb.printing.register_pretty_printer(None, printers, replace=True)
