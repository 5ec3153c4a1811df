import json
import sys
import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    fibonacci(18)
    sorted(json.loads(json.dumps([{"key": i * 7919 % 500} for i in range(500)])), key=lambda item: item["key"])
