"""What a trace may not exceed. Each is far above real use; docs/limits.md lists them."""

LINE_BYTES = 64 << 20
FILE_BYTES = 16 << 30  # after decompression
LINES = 100_000_000
CALLS = 20_000_000
ARRAY_ITEMS = 1 << 20
HOST_BYTES = 64 << 30
INCLUDE_BYTES = 64 << 20
PATH_BYTES, PATH_PART_BYTES = 2048, 255
THREADS = 1024
STACK_BYTES = 4 << 30
LOOP_TIMES = 100_000_000
SLEEP_MILLISECONDS = 60_000
