"""The digits data set in several forms, through MLArray and through an estimator."""

import numpy as np
from estimators import GaussianNB
from sklearn.datasets import load_digits

import mlarray as ml

frame, digits = load_digits(return_X_y=True, as_frame=True)
pixels = np.ascontiguousarray(frame)
forms = {
    "float64 array": pixels,
    "already right": np.asfortranarray(pixels, "float32"),
    "big-endian": pixels.astype(">i2"),
    "mixed frame": frame.astype({"pixel_0_1": "Int8", "pixel_0_2": "uint8"}),
    "list of rows": pixels.tolist(),
}

print(f"Each form as float32 in F order, on {ml.default_device()}:")
with ml.trace_copies() as copies:
    for name, data in forms.items():
        x = ml.MLArray(data, dtype="float32", order="F")
        native = x.to_output()  # NumPy or CuPy, sharing x's memory
        print(f"  {name:<14} {x.shape}, mean pixel {float(native.mean()):.4f}")
print(f"\nThe copies that this took:\n{copies}\n")

model = GaussianNB(var_smoothing=0.01).fit(frame[:1500], digits[:1500])
print(f"Accuracy on unseen digits: {model.score(frame[1500:], digits[1500:]):.3f}")
print(f"Predictions come back in the caller's type: {model.predict(frame[1500:1510])!r}")
