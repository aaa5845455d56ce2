import os
import signal
import struct
import subprocess
import sys
import threading
import zlib

import pytest
from imaging.samples import chunk, claiming, png, saved, scene, store
from PIL import BmpImagePlugin, Image
from support import SLOWDOWN, needs_posix

from recordsmith._imaging import BadPicture, decode

JPEG = saved(scene(), "JPEG")

UNDER_A_CAP = f"""
import resource, sys, time
from pathlib import Path
import PIL.Image
from recordsmith._imaging import BadPicture, decode

in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (200 << 20),) * 2)
start = time.process_time()
try:
    decode(sys.stdin.buffer.read())
except BadPicture as error:
    print(ascii(str(error)))
assert time.process_time() - start < {SLOWDOWN}
"""


def patched(data, at, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, at, *values)
    return bytes(data)


TIFF = saved(scene(), "TIFF")
HUGE = {
    "jpeg": claiming(JPEG, 30_000, 30_000),
    "png": png(30_000, 30_000, chunk(b"IDAT", zlib.compress(bytes(1 << 20)))),
    "gif": patched(saved(scene(), "GIF"), 6, "<HH", 30_000, 30_000),
    "bmp": patched(saved(scene(), "BMP"), 18, "<II", 30_000, 30_000),
    "tiff": patched(patched(TIFF, 18, "<I", 30_000), 30, "<I", 30_000),
}


def reason_under_a_cap(data):
    result = subprocess.run([sys.executable, "-c", UNDER_A_CAP], input=data, capture_output=True)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return result.stdout.decode()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
class TestUnderACapOnMemory:
    @pytest.mark.parametrize("format", HUGE)
    def test_too_many_pixels_are_refused_from_the_header(self, format):
        reason = reason_under_a_cap(HUGE[format])
        assert "30,000 pixels, more than the limit of 500,000,000 (--max-pixels)" in reason

    def test_a_small_png_that_inflates_without_end_is_refused(self):
        deflater = zlib.compressobj()
        megabyte = [
            deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in "12"
        ]
        data = png(8, 8, chunk(b"IDAT", megabyte[0] + megabyte[1] * 1000))
        assert "does not have the length" in reason_under_a_cap(data)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_the_limit_is_exact(format):
    data = saved(scene(), format)
    assert store(data, max_pixels=48 * 64).height == 48
    with pytest.raises(BadPicture, match="64×48 pixels, more than the limit of 3,071"):
        store(data, max_pixels=48 * 64 - 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("theirs", [100, 2000, None])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"])
def test_pillows_own_limit_neither_applies_nor_stays_changed(monkeypatch, format, theirs):
    data = saved(scene(), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", theirs)
    assert decode(data).shape == (48, 64, 3)
    assert store(data, resize=(8, 8)).width == 8
    assert theirs == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("ignore:.*fork")
@needs_posix("fork")
def test_a_child_forked_while_pillows_limit_is_lifted_has_it_back_and_decodes(monkeypatch):
    data, parent = saved(scene(), "BMP"), os.getpid()
    loading, forked, load = threading.Event(), threading.Event(), BmpImagePlugin.BmpImageFile.load

    def slow_load(image):
        if os.getpid() == parent:
            loading.set()
            forked.wait(60)
        return load(image)

    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr(BmpImagePlugin.BmpImageFile, "load", slow_load)
    (thread := threading.Thread(target=decode, args=[data])).start()
    assert loading.wait(60)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            os._exit((Image.MAX_IMAGE_PIXELS, decode(data).shape) != (100, (48, 64, 3)))
        finally:
            os._exit(2)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_picture_too_large_for_tensorflow_is_not_stored():
    too_many_samples, too_wide = claiming(JPEG, 12_240, 16_320), png(1_000_001, 1)
    for data in too_many_samples, too_wide:
        with pytest.raises(BadPicture, match="more than TensorFlow decodes"):
            store(data, full_check=False)
    with pytest.raises(BadPicture, match="more than TensorFlow decodes as JPEG"):
        store(saved(scene(1, 70_000), "PNG"), image_format="jpeg")


def test_tensorflows_limits_are_where_we_think(tf):
    def wide(width):
        return png(width, 1, chunk(b"IDAT", zlib.compress(bytes(width + 1))))

    assert tf.io.decode_png(store(wide(1_000_000)).data).shape[1] == 1_000_000
    for data in wide(1_000_001), claiming(JPEG, 12_240, 16_320):
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.io.decode_image(data)
