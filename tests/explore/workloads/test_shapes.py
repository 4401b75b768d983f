import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridstride.explore.workloads.shapes import MAX_TEXT_BYTES, read_shape, read_shapes
from gridstride.kernels.errors import InputError
from tests.damage import read_or_refused

TWO = ((64, 128), (3, 5))


@pytest.mark.parametrize(
    "text",
    [
        "64x128\n3x5",
        "64 × 128\n3 X 5",
        "[64, 128]\n[3, 5]",
        "(64,128),\n(3,5),",
        "torch.Size([64, 128])\ntorch.Size([3, 5])",
        "[torch.Size([64, 128]), torch.Size([3, 5])]",
        "shapes = [\n  (64, 128),  # big\n  (3, 5),\n]",
        "[[64,128],[3,5]]",
        "(64, 128) (3, 5)",
        "64x128, 3x5",
        "64 128\n3 5",
        "64,128\n3,5",
        "64\t128\n3\t5",
        "rows,cols\n64,128\n3,5",
        "My shapes;;\r\n;;\r\nrows;cols;\r\n64;128;\r\n\r\n3;5;\r\n",
        ",0,1\n0,64,128\n1,3,5",
        ",h,w\n0,64.0,128.0\n1,3.0,5.0",
        'name,shape\nconv1,"[64, 128]"\nconv2,"(3, 5)"',
        "name,shape\nconv1,[64, 128]\nconv2,3x5",
        "name,height,width\na,64,128\nb,3,5",
        "name,height,width\na,64,128\nb,3,5\nTotal,67,133",
        "Total,67,133\nname,height,width\na,64,128\nb,3,5",
        "total,dim0,dim1\n8192,64,128\n15,3,5\ntotal,67,133",
        "total;shape\n8192;64x128\n15;3x5",
        "2^6x2**7\n3x5",
        "array([[64, 128],\n       [ 3,   5]])",
        "[[64 128]\n [ 3   5]]",
        "[\n [\n  64,\n  128\n ],\n [\n  3,\n  5\n ]\n]",
        "a = (64,128)\n(3,5)",
        "x: torch.Size([64, 128])\nlayer.0.weight: torch.Size([3, 5])",
        '["64x128","3x5"]',
        "idx,rows,cols\n0,64,128\n1,3,5",
        "Unnamed: 0,rows,cols\n0,64,128\n1,3,5",
        "rows,cols,reviewed\n64,128,checked\n3,5,",
        "H,W,numel\n64,128,8192\n3,5,15",
        'name,size\na,"64,128"\nb,"3,5"',
        "Shapes of run 2, by layer\nname,shape\na,64x128\nb,3x5",
        '"64","128"\n"3","5"',
        "```\n,64,128\n,3,5\n```",
    ],
)
def test_shapes_are_read_as_people_write_them(text):
    assert read_shapes(text).shapes == TWO


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("1024\n1e3\n1_000\n0", ((1024,), (1000,), (1000,), (0,))),
        ('size\n"1,024"\n"65,536"', ((1024,), (65536,))),
        ("total,count\n4096,3", ((4096,),) * 3),
        (",total,count\n0,4096,3", ((4096,),) * 3),
        ('Total\n"1,024"\nTotal', ((1024,),)),
        ("size\n1,024\n65,536", ((1024,), (65536,))),
        ("(7,)", ((7,),)),
        ('name,dims,numel,shape\nw,2,8192,"[64, 128]"', ((64, 128),)),
        ("dim,size\n0,1024\n1,2048", ((1024,), (2048,))),
        ("# c\n" * 30 + "id,size\n0,64", ((64,),)),
        ("Tensor size\n65,536", ((65_536,),)),
        ('name,size\nimg,"3,224,224"', ((3, 224, 224),)),
        ('name,numel\nimg,"3,224,224"', ((3_224_224,),)),
        ('size\n"16,777,216"\n"1,048,576"', ((2**24,), (2**20,))),
        ("N,C,H,W,numel\n2,3,4,5,120", ((2, 3, 4, 5),)),
        ("64x128,256x256", ((64, 128), (256, 256))),
        ("128,256", ((128, 256),)),
        ("128 256", ((128, 256),)),
        ("a,b,c\n1,2,3\n4,5,", ((1, 2, 3), (4, 5))),
        ("shape,count\n2x3,2\n5,1", ((2, 3), (2, 3), (5,))),
        ("1x1\n" * 3, ((1, 1),) * 3),
    ],
)
def test_sizes_and_tables(text, shapes):
    assert read_shapes(text).shapes == shapes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No shapes were found"),
        ("64\n1,024", "Line 2: '1,024' could be one number or several"),
        ('"65,536"', "Write 65536 for one number, or 65x536"),
        ("1.024", "decimal fraction or the whole number 1024"),
        ("64x128\n64xfoo", "Line 2: 'foo' is not a size"),
        ("l024\n64", "Line 1: 'l024' is not a size"),
        ("size\nNaN\n64", "Line 2: 'NaN' is not a size"),
        ("size\nabout 8\n64", "Line 2: 'about' is not a size"),
        ("#VALUE!,2\n3,4", "Line 1: '#VALUE!' is not a size"),
        (",2\n3,4", "Line 1: An axis is missing"),
        ("a,b\n,2\n3,4", "Line 2: An axis is missing"),
        ("[(64,128)]*4", r"Line 1: '\*4' is not part of a shape"),
        (
            "(8*1024, 768)",
            r"Line 1: '8\*1024' is not a size. Separate the axes of a shape with `x`",
        ),
        ("(None,128)\n(3,5)", "Line 1: 'None' is not a size"),
        ("None x 128\n3x5", "Line 1: 'None' is not a size"),
        ("(2,3)\n[(4,5),\n(6,7)", "Line 2: A bracket is never closed"),
        ("[(2,3), 4]", "'4' is not part of a shape"),
        ("step,rows,cols\n0,64,128\n1,3,5", "looks like row numbers"),
        ("   rows  cols\n0    64   128\n1     3     5", "looks like row numbers"),
        ("ms,rows,cols,numel\n7,3,5,15", "Line 2: .* '15' is not the product"),
        ('size\n"16,777,216"', "heading to `numel`"),
        ("1,024x65,536", "'1' is not part of a shape"),
        ("2x1,024x3", "could be one number or several"),
        ("N,C\nNone,3\nNone,4", "Line 2: 'None' is not a size"),
        ("3.5", "not a size"),
        ("-4", "not a size"),
        ("[]", "An axis is missing"),
        ("9e99", "past the limit"),
        ("a,b\n1,2,3", "3 cells but the header has 2"),
        ("a,b,c\n1,,3", "Line 2: An axis is missing"),
        ("1\n" * 100_001, "more than 100,000 shapes"),
        ("1" * (MAX_TEXT_BYTES + 1), "limited to 8.0 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_says_where_and_why(text, message):
    with pytest.raises(InputError, match=message):
        read_shapes(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows(encoding):
    assert read_shapes("Größe\r\n64×128\r\n3x5\r\n".encode(encoding)).shapes == TWO


def test_the_summary_says_what_was_read_and_skipped():
    assert read_shapes("My model\nidx,rows,cols,numel\n0,64,128,8192").summary == (
        "Read 1 shape: 64 × 128. Line 1, 'My model', was skipped because it looks like a title. "
        "These columns were ignored: 'idx', 'numel'."
    )


def test_a_flag_takes_one_shape():
    assert read_shape("1,128000,1000") == (1, 128000, 1000)
    with pytest.raises(InputError, match="holds 2 shapes"):
        read_shape("1x2, 3x4")


def test_any_text_gives_shapes_or_a_message():
    def use(listed):
        assert all(shape and min(shape) >= 0 for shape in listed.shapes)

    texts = st.text(alphabet='0123456789x,;.e^*[]() \t\r\n"-#_²٣a', max_size=24)
    read_or_refused(texts, read_shapes, use, 1500)


@given(
    st.lists(st.lists(st.integers(0, 10**9), min_size=1, max_size=5).map(tuple), min_size=1),
    st.sampled_from([str, lambda s: str(list(s)), lambda s: "x".join(map(str, s))]),
)
def test_written_shapes_read_back(shapes, write):
    assert read_shapes("\n".join(map(write, shapes))).shapes == tuple(shapes)
