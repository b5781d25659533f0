"""Bounds, flags, maps, SVM and what has been filled. Each case is a trace and then its findings."""

import random
from itertools import product

import pytest

from clmin.check.model.storage import Storage
from tests.check import traces as t
from tests.check.traces import call, summary

ORIGIN = [0, 0, 0]


def read_rect(origin=ORIGIN, region=(16, 4, 1), pitch=256, room=64):
    where = {"buffer_origin": origin, "host_origin": ORIGIN, "region": list(region)}
    return call("clEnqueueReadBufferRect", buffer="a", buffer_row_pitch=pitch, ptr={"size": room}, **where)


def copy_rect(source, target, region, row=32, plane=0):
    pitches = {"src_row_pitch": row, "dst_row_pitch": row, "src_slice_pitch": plane, "dst_slice_pitch": plane}
    where = {"src_origin": source, "dst_origin": target, "region": region}
    return call("clEnqueueCopyBufferRect", src_buffer="a", dst_buffer="a", **where, **pitches)


def read_image(origin=ORIGIN, room=256):
    return call("clEnqueueReadImage", image="i", origin=origin, region=[8, 8, 1], ptr={"size": room})


def copy_image(target, at):
    where = {"src_origin": ORIGIN, "dst_origin": at, "region": [4, 4, 1]}
    return call("clEnqueueCopyImage", src_image="i", dst_image=target, **where)


def image_to_buffer(offset):
    where = {"src_origin": ORIGIN, "region": [8, 8, 1], "dst_offset": offset}
    return call("clEnqueueCopyImageToBuffer", src_image="i", dst_buffer="a", **where)


def fill(unit):
    return call("clEnqueueFillBuffer", buffer="a", pattern={"size": unit}, pattern_size=unit, size=96)


def on_host(page_offset=0):
    memory = {"size": 1024, "name": "h", "page_offset": page_offset}
    return t.buffer("c", flags="CL_MEM_USE_HOST_PTR", host_ptr=memory)


MAP_SVM = call("clEnqueueSVMMap", blocking_map=1, flags="CL_MAP_WRITE", svm_ptr="s", size=8)
UNMAP_SVM = call("clEnqueueSVMUnmap", svm_ptr="s")
FILL_SVM = call("clEnqueueSVMMemFill", svm_ptr="s", pattern={"size": 1}, pattern_size=1, size=8)

CASES = {
    "read past the end": ([t.read(offset=1)], "out-of-bounds a CL_INVALID_VALUE"),
    "read up to the end": ([t.read(offset=1, size=1023)],),
    "read of nothing": ([t.read(size=0)], "empty-transfer a caution"),
    "rectangle past the end": ([read_rect([241, 0, 0])], "out-of-bounds a CL_INVALID_VALUE"),
    "rectangle up to the end": ([read_rect([240, 0, 0])],),
    "pitch under the width": ([read_rect(pitch=15)], "bad-pitch buffer_row_pitch CL_INVALID_VALUE"),
    "flat region": ([read_rect(region=(16, 4, 0))], "invalid-value region CL_INVALID_VALUE"),
    "short room for a rectangle": ([read_rect(room=63)], "short-host-memory ptr undefined"),
    "sub-buffer past the end": ([t.sub_buffer("s", 896, 129)], "out-of-bounds a CL_INVALID_VALUE"),
    "sub-buffer up to the end": ([t.sub_buffer("s", 896, 128), t.read("s", size=128)],),
    "past the end of a sub-buffer": (
        [t.sub_buffer("s", 0, 128), t.read("s", size=129)],
        "out-of-bounds s CL_INVALID_VALUE",
    ),
    "misaligned sub-buffer": ([t.sub_buffer("s", 64, 64)], "misaligned a CL_MISALIGNED_SUB_BUFFER_OFFSET"),
    "sub-buffer of a sub-buffer": (
        [t.sub_buffer("s", 0, 128), t.sub_buffer("s2", 0, 8, "s")],
        "wrong-kind s CL_INVALID_MEM_OBJECT",
    ),
    "outside an image": ([t.image("i"), read_image([1, 0, 0])], "out-of-bounds i CL_INVALID_VALUE"),
    "a whole image": ([t.image("i"), read_image()],),
    "short room for an image": ([t.image("i"), read_image(room=255)], "short-host-memory ptr undefined"),
    "image without width": ([t.image("i", width=0)], "bad-image image_desc CL_INVALID_IMAGE_SIZE"),
    "image over a small buffer": (
        [t.image("i", 16, 17, over="a")],
        "out-of-bounds a CL_INVALID_IMAGE_DESCRIPTOR",
    ),
    "image over a buffer": ([t.image("i", 16, 16, over="a"), read_image()],),
    "image past a buffer's end": ([t.image("i"), image_to_buffer(769)], "out-of-bounds a CL_INVALID_VALUE"),
    "image up to a buffer's end": ([t.image("i"), image_to_buffer(768)],),
    "images of two formats": (
        [t.image("i"), t.image("j", order="CL_BGRA"), copy_image("j", ORIGIN)],
        "bad-image j CL_IMAGE_FORMAT_MISMATCH",
    ),
    "overlapping copy": ([t.copy("a", "a", dst_offset=255)], "copy-overlap a CL_MEM_COPY_OVERLAP"),
    "adjacent copy": ([t.copy("a", "a", dst_offset=256)],),
    "overlap through sub-buffers": (
        [t.sub_buffer("s", 0, 256), t.sub_buffer("s2", 128, 256), t.copy("s", "s2")],
        "copy-overlap a CL_MEM_COPY_OVERLAP",
    ),
    "overlap in an image": ([t.image("i"), copy_image("i", [3, 0, 0])], "copy-overlap i CL_MEM_COPY_OVERLAP"),
    "side by side in an image": ([t.image("i"), copy_image("i", [4, 0, 0])],),
    "odd pattern": ([fill(3)], "misaligned pattern_size CL_INVALID_VALUE"),
    "even pattern": ([fill(4)],),
    "flag without a pointer": ([t.buffer("c", host_ptr=None)], "bad-flags host_ptr CL_INVALID_HOST_PTR"),
    "pointer without a flag": ([t.buffer("c", flags=0)], "bad-flags host_ptr CL_INVALID_HOST_PTR"),
    "exclusive flags": (
        [t.empty("c", flags="CL_MEM_READ_ONLY|CL_MEM_WRITE_ONLY")],
        "bad-flags flags CL_INVALID_VALUE",
    ),
    "allocate and copy": ([t.buffer("c", flags="CL_MEM_ALLOC_HOST_PTR|CL_MEM_COPY_HOST_PTR")],),
    "empty buffer": ([t.empty("c", size=0)], "invalid-value size CL_INVALID_BUFFER_SIZE"),
    "host may only write": (
        [t.empty("c", flags="CL_MEM_HOST_WRITE_ONLY"), t.write("c"), t.read("c")],
        "host-access c CL_INVALID_OPERATION",
    ),
    "null data": ([t.write(ptr=None)], "null-pointer ptr CL_INVALID_VALUE"),
    "unreadable data": ([t.write(ptr={"size": 1024, "readable": 8})], "short-host-memory ptr undefined"),
    "short initial data": ([t.buffer("c", host_ptr={"size": 1023})], "short-host-memory host_ptr undefined"),
    "past a named block": ([on_host(), t.write(ptr="h+1")], "short-host-memory h undefined"),
    "inside a named block": ([on_host(), t.write(ptr="h+1", size=1023)],),
    "misaligned host memory": ([on_host(16)], "misaligned-host-memory host_ptr caution"),
    "map, write, unmap": ([t.map_buffer("m"), t.store("m+1016"), t.unmap("m"), t.read()],),
    "write past a map": ([t.map_buffer("m"), t.store("m+1017")], "short-host-memory m undefined"),
    "write after the unmap": ([t.map_buffer("m"), t.unmap("m"), t.store("m")], "not-mapped m undefined"),
    "write to a map for reading": (
        [t.map_buffer("m", "CL_MAP_READ"), t.store("m")],
        "not-mapped m undefined",
    ),
    "write before the map is complete": (
        [t.map_buffer("m", blocking=0), t.store("m")],
        "unordered m undefined",
    ),
    "write once the map is complete": ([t.map_buffer("m", blocking=0), t.finish(), t.store("m")],),
    "write behind a buffer's back": ([on_host(), t.store("h")], "not-mapped h caution"),
    "two unmaps": ([t.map_buffer("m"), t.unmap("m"), t.unmap("m")], "bad-unmap a undefined"),
    "two maps at one address": (
        [t.map_buffer("m", "CL_MAP_READ"), t.map_buffer("m2", "CL_MAP_READ"), t.unmap("m2"), t.unmap("m2")],
    ),
    "unmap from another buffer": ([t.map_buffer("m"), t.unmap("m", "b")], "bad-unmap b CL_INVALID_VALUE"),
    "two maps for writing": ([t.map_buffer("m"), t.map_buffer("m2")], "overlapping-maps a caution"),
    "copy while mapped": ([t.map_buffer("m"), t.copy("a", "b")], "used-while-mapped a undefined"),
    "copy beside a map": (
        [t.map_buffer("m", size=256), t.copy("a", "b", src_offset=256)],
        "used-while-mapped a undefined",
    ),
    "read while mapped for reading": ([t.map_buffer("m", "CL_MAP_READ"), t.copy("a", "b")],),
    "launch while mapped": (
        [t.kernel(), t.argument("a"), t.map_buffer("m"), t.launch()],
        "used-while-mapped a caution",
    ),
    "a map as staging memory": ([t.map_buffer("m"), t.store("m"), t.write("b", ptr="m"), t.unmap("m")],),
    "coarse SVM without a map": ([t.svm("s", 0), t.store("s")], "not-mapped s undefined"),
    "coarse SVM with a map": ([t.svm("s", 0), MAP_SVM, t.store("s"), UNMAP_SVM],),
    "fine SVM without a map": ([t.svm("s"), t.store("s")],),
    "SVM unmap without a map": ([t.svm("s", 0), UNMAP_SVM], "bad-unmap s undefined"),
    "freed SVM": ([t.svm("s"), t.free("s"), FILL_SVM], "freed-svm s undefined"),
    "two frees": ([t.svm("s"), t.free("s"), t.free("s")], "freed-svm s undefined"),
    "free by a command": (
        [t.svm("s"), call("clEnqueueSVMFree", svm_pointers=["s"]), FILL_SVM],
        "freed-svm s undefined",
    ),
    "free inside a block": ([t.svm("s"), t.free("s+4")], "bad-free svm_pointer undefined"),
    "free of null": ([t.free(None)],),
    "free of a wild pointer": ([t.svm("s"), t.free(t.WILD)], "wild-pointer svm_pointer undefined"),
    "the same, fatally": ([t.free(t.WILD, in_flight=True)], "wild-pointer svm_pointer undefined"),
    "free where there may be no SVM": ([t.svm(None), t.free(t.WILD)], "bad-free svm_pointer caution"),
    "free under a command": ([t.svm("s"), FILL_SVM, t.free("s")], "unordered s undefined"),
    "free under a command that is held back": (
        [
            t.svm("s"),
            t.user_event("e"),
            t.marker(wait=["e"]),
            FILL_SVM,
            t.free("s"),
            t.set_status("e"),
            t.finish(),
        ],
        "freed-svm s undefined",
    ),
    "free after a command": ([t.svm("s"), FILL_SVM, t.finish(), t.free("s")],),
    "read of a new buffer": ([t.empty("c"), t.read("c")], "uninitialised c caution"),
    "read of a half-filled buffer": (
        [t.empty("c"), t.write("c", size=512), t.read("c")],
        "uninitialised c caution",
    ),
    "read of two halves": (
        [t.empty("c"), t.write("c", offset=512, size=512), t.write("c", size=512), t.read("c")],
    ),
    "a write that failed": ([t.empty("c"), t.write("c", errcode=-5), t.read("c")], "uninitialised c caution"),
    "copy from a new sub-buffer": (
        [t.empty("c"), t.sub_buffer("s", 0, 256, "c"), t.copy("s", "a")],
        "uninitialised c caution",
    ),
    "map of a new buffer": ([t.empty("c"), t.map_buffer("m", "CL_MAP_READ", "c")], "uninitialised c caution"),
    "filled through a map": (
        [t.empty("c"), t.map_buffer("m", mem="c"), t.store("m", 1024), t.unmap("m", "c"), t.read("c")],
    ),
    "mapped but not written": (
        [t.empty("c"), t.map_buffer("m", mem="c"), t.unmap("m", "c"), t.read("c")],
        "uninitialised c caution",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    lines, *expected = CASES[name]
    assert summary(lines) == expected


def test_overlap_of_rectangles_agrees_with_counting_bytes():
    generator = random.Random(1)
    row, plane = 8, 32
    for _ in range(150):
        region = [generator.randint(1, 8), generator.randint(1, 4), generator.randint(1, 2)]
        origins = [[generator.randrange(limit) for limit in (8, 4, 2)] for _ in range(2)]
        source, target = (
            {x + i + (y + j) * row + (z + k) * plane for i, j, k in product(*map(range, region))}
            for x, y, z in origins
        )
        expected = ["copy-overlap a CL_MEM_COPY_OVERLAP"] if source & target else []
        assert summary([copy_rect(*origins, region, row, plane)]) == expected, (origins, region)


def test_filled_ranges_agree_with_a_set_of_bytes():
    generator = random.Random(2)
    for _ in range(200):
        storage, filled = Storage("s", 30), set()
        for _ in range(8):
            start, end = sorted(generator.sample(range(30), 2))
            assert storage.is_filled(start, end) == filled.issuperset(range(start, end))
            storage.fill(start, min(end, start + 6))
            filled.update(range(start, min(end, start + 6)))
