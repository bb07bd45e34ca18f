"""A backend that a test scripts, to stand behind the plugin under test."""

import inspect

from corepy import Plugin, Version

SOA = "test. 60 IN SOA ns.test. admin.test. 1 2 3 4 60"


class Backend(Plugin):
    """Set `answer` to a function of the request. `asked` has every request that came."""

    name = "backend"
    backend = True
    replayable = True

    def __init__(self, directive):
        self.asked, self.version = [], Version()
        self.answer = lambda request: request.reply(f"{request.name} 60 A 192.0.2.1")

    def change(self, answer):
        self.answer = answer
        self.version.bump()

    async def serve(self, request, next):
        self.asked.append(request)
        request.depend_on(self.version)
        response = self.answer(request)
        return await response if inspect.isawaitable(response) else response
