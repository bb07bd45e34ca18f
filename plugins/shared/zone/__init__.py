"""Reading zones from files and from messages. `corepy.zone` answers from them."""
