"""Acting on Copilot for the user: answers, prompts, stops and messages, and who may request them."""
