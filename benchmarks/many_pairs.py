"""Peak memory of `handid benchmark` on generated palms: 10,000 identities make 100 million pairs.

python benchmarks/many_pairs.py [METHOD] [IDENTITIES]
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from handid.training.texture import skin_patch

method, count = (sys.argv[1:2] or ["handid"])[0], int((sys.argv[2:] or [10_000])[0])
with tempfile.TemporaryDirectory() as folder:
    for identity in range(count):
        if identity % 16 == 0:
            sheet = skin_patch(np.random.default_rng(identity), 4 * 132).astype(np.uint8)
        Path(folder, str(identity)).mkdir()
        for shot in (0, 1):
            y, x = 132 * np.array(divmod(identity % 16, 4)) + 3 * shot
            cv2.imwrite(f"{folder}/{identity}/{shot}.bmp", sheet[y : y + 128, x : x + 128])
    command = [sys.executable, "-m", "handid", "benchmark", folder, "--kind", "palm", "--method", method, "--json"]
    figures = json.loads(subprocess.check_output([*command, "--scores", f"{folder}/scores.npz"]))
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
print(
    f"{method}: {figures['impostor_pairs'] + figures['genuine_pairs']:,} pairs, "
    f"{figures['seconds']:.0f} s, peak {peak} MB"
)
