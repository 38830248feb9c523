from dist_engine.program.operators import ramp
from operators.sampling import Call

SAMPLES = {ramp.name: [Call(shape=(2, 3), start=1, step=2, dtype="int64")]}
