"""Every stated limit on what a caller may send."""

MAX_PIXELS = 52_000_000  # "50 MP" phone sensors give up to 8192 × 6144
MAX_IMAGE_BYTES = 160 << 20  # an uncompressed 50 MP photo
MAX_BODY_BYTES = 224 << 20  # that photo in base64
MAX_PLAIN_BODY_BYTES = 64 << 10  # on routes that take no file
MAX_IMAGES = 10  # in one enrolment
MAX_LIGHTS = 100  # in one 3D sample
MAX_SAMPLES_PER_SUBJECT = 100
MAX_METADATA_BYTES = 16 << 10
MAX_METADATA_DEPTH = 20
MAX_ID_LENGTH = 200
MAX_TOP_K = 100

MAX_ARCHIVE_BYTES = 2 << 30
MAX_UNPACKED_BYTES = 4 << 30
MAX_ARCHIVE_FILES = 200_000
MAX_PAIRS = 400_000_000  # in one benchmark
