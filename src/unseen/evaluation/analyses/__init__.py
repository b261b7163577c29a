"""What is built on the fold loop: values, the sensitivity map, the rehearsal and personalised policies."""
