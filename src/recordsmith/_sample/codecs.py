"""One codec for each encoding of a feature. The reader, TensorFlow and the tools all use these."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordsmith import _imaging
from recordsmith._arrays import Spans
from recordsmith._errors import Error
from recordsmith._imaging.encode import encode_png
from recordsmith._sample.schema import Feature, Shape
from recordsmith._tfrecord.tensor import tensor_header, tensor_shape


@dataclass(frozen=True)
class RawCodec:
    """Decodes little-endian numbers. The other codecs override what differs for them."""

    shape: Shape
    dtype: str

    def decode(self, value: Any) -> NDArray[Any]:
        try:
            return np.frombuffer(bytearray(value), self.dtype).reshape(self._target_shape())
        except ValueError:
            raise Error(f"{len(value):,} bytes are no {self.dtype} {self.shape}") from None

    def encode(self, array: NDArray[Any]) -> Any:
        """Give the value from which `decode` makes this array again."""
        self._require_fit(array)
        return array.tobytes()

    def decode_batch(self, values: Spans) -> NDArray[Any] | None:
        """Decode all values into one array, or return None if they must be taken one by one."""
        shape = self._target_shape()
        if (
            -1 in shape
            or (values.lengths != math.prod(shape) * np.dtype(self.dtype).itemsize).any()
        ):
            return None
        return values.concatenated().view(self.dtype).reshape(len(values), *shape)

    def in_graph(self, tf: Any, value: Any, dtype: Any) -> Any:
        """Decode a tensor with the ops of `tf`, which is passed so that it is not imported here."""
        signed = {tf.uint32: tf.int32, tf.uint64: tf.int64}  # decode_raw lacks these two.
        numbers = tf.io.decode_raw(value, signed.get(dtype, dtype))
        numbers = tf.bitcast(numbers, dtype) if dtype in signed else numbers
        shape = tf.constant(self._target_shape(), tf.int32)
        return tf.reshape(numbers, tf.concat([tf.shape(value), shape], 0))

    def _require_fit(self, array: NDArray[Any]) -> None:
        sizes = zip(self.shape, array.shape, strict=False)
        fits = array.ndim == len(self.shape) and all(want in (None, own) for want, own in sizes)
        if not fits or array.dtype != self.dtype:
            raise Error(f"expected {self.dtype} {self.shape}, got {array.dtype} {array.shape}")

    def _target_shape(self) -> list[int]:
        return [-1 if size is None else size for size in self.shape]


class TensorCodec(RawCodec):
    def decode(self, value: bytes) -> NDArray[Any]:
        if (shape := tensor_shape(value, self.dtype)) is None:
            raise Error(f"expected a {self.dtype} TensorProto")
        return RawCodec(shape, self.dtype).decode(value[len(tensor_header(shape, self.dtype)) :])

    def encode(self, array: NDArray[Any]) -> Any:
        return tensor_header(array.shape, self.dtype) + super().encode(array)

    def decode_batch(self, values: Spans) -> NDArray[Any] | None:
        header = b"" if None in self.shape else tensor_header(self._target_shape(), self.dtype)
        middle = np.minimum(values.starts + len(header), values.stops)
        if set(Spans(values.buffer, values.starts, middle).tolist()) != {header}:
            return None
        return super().decode_batch(Spans(values.buffer, middle, values.stops))

    def in_graph(self, tf: Any, value: Any, dtype: Any) -> Any:
        return tf.io.parse_tensor(value, dtype)


class ImageCodec(RawCodec):
    def decode(self, value: bytes) -> NDArray[Any]:
        return _imaging.decode(value, channels=self.shape[-1] or 3)

    def encode(self, array: NDArray[Any]) -> Any:
        self._require_fit(array)
        return encode_png(np.ascontiguousarray(array))

    def decode_batch(self, values: Spans) -> None:
        return None

    def in_graph(self, tf: Any, value: Any, dtype: Any) -> Any:
        return tf.io.decode_image(value, self.shape[-1] or 3, expand_animations=False)


class MaskCodec(RawCodec):
    """Decodes a list of grey pictures. An empty one has the size 0 where the shape has none."""

    def decode(self, value: list[bytes]) -> NDArray[Any]:
        masks = [_imaging.decode(file, channels=1)[..., 0] for file in value]
        if len({mask.shape for mask in masks}) > 1:
            raise Error("the masks differ in size")
        return np.stack(masks) if masks else np.zeros(self._empty_shape(), np.uint8)

    def encode(self, array: NDArray[Any]) -> Any:
        self._require_fit(array)
        return np.array([encode_png(np.ascontiguousarray(one[..., None])) for one in array], object)

    def decode_batch(self, values: Spans) -> None:
        return None

    def in_graph(self, tf: Any, value: Any, dtype: Any) -> Any:
        one = tf.autograph.experimental.do_not_convert(
            lambda file: tf.io.decode_png(file, 1)[..., 0]
        )
        return tf.cond(
            tf.size(value) > 0,
            lambda: tf.map_fn(one, value, fn_output_signature=dtype),
            lambda: tf.zeros(self._empty_shape(), dtype),
        )

    def _empty_shape(self) -> list[int]:
        return [size or 0 for size in self.shape]


_CODECS = {"raw": RawCodec, "tensor": TensorCodec, "image": ImageCodec, "mask": MaskCodec}


def codec_of(feature: Feature) -> RawCodec:
    if not feature.encoding:
        raise Error("the schema does not say how its values are encoded")
    return _CODECS[feature.encoding](feature.shape, feature.dtype or "uint8")
