"""Serve zones from Redis. The set dns:ZONE, such as dns:corp.example, holds zone-file lines.

python redis_records.py
redis redis://127.0.0.1:6379 corp.example
"""

# /// script
# dependencies = ["redis>=5.0.1"]
# ///

import os

from redis.asyncio import Redis

from corepy import Backend

EVENTS = "notify-keyspace-events"


class RedisRecords(Backend):
    name, arguments = "redis", "URL"
    poll_seconds = 30  # FLUSHALL sends no notification

    async def start(self):
        self.redis = Redis.from_url(
            self.directive.args[0],
            password=os.environ.get("REDIS_PASSWORD"),
            decode_responses=True,
            socket_timeout=5,
            socket_connect_timeout=5,
        )

    async def load(self, zone):
        return await self.redis.smembers(f"dns:{zone.removesuffix('.')}")

    async def follow(self):
        async with self.redis.pubsub() as events:
            await events.psubscribe("__keyspace@*__:dns:*")
            while True:
                event = await events.get_message(timeout=5)
                if event is None:
                    await events.ping()  # a server that has vanished closes no connection
                elif event["type"] == "psubscribe":  # Redis forgets this setting when it restarts
                    flags = (await self.redis.config_get(EVENTS))[EVENTS]
                    await self.redis.config_set(EVENTS, flags + "KA")
                if event and event["type"] != "pong":
                    self.changed()

    async def stop(self):
        await self.redis.aclose()
