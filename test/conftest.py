import os

# A recipe that reaches its download stage must never find a real mirror.
os.environ["ASRTK_MIRROR"] = "http://127.0.0.1:9/"
# The tests' models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
