"""The elementary functions: their derivation, their tests, and a check of every float32."""
