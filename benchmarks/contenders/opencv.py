"""OpenCV in a pool of processes, one for each core."""

import cv2

from benchmarks.contenders import data, pools, start_clock

AS_OURS = [
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


def resize(source: str, out: str) -> int:
    cv2.setNumThreads(1)

    def record(path: str, label: int) -> bytes:
        pixels = cv2.imread(path)
        height, width, _ = pixels.shape
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        square = pixels[top : top + side, left : left + side]
        small = cv2.resize(square, (224, 224), interpolation=cv2.INTER_AREA)
        return pools.picture_record(cv2.imencode(".jpg", small, AS_OURS)[1].tobytes(), label)

    start_clock()
    photos = data.photographs(source, shuffled=True)
    with open(f"{out}/train.tfr", "wb") as file:
        pools.in_pool(
            lambda at: b"".join(record(*photo) for photo in photos[at : at + 32]),
            range(0, len(photos), 32),
            file.write,
        )
    return len(photos)
