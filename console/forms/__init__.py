"""Makes every form of the console act once, however often it is sent."""
