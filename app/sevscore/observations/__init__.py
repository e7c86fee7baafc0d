"""From timed observations to features. Training and every interface go through this, and it knows none of them."""
