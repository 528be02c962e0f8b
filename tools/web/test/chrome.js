// `--format chrome`, as speedscope reads it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { HOSTILE } from "./browser.js";
import { checkWithSpeedscope, readWithSpeedscope } from "./speedscope.js";

const named = (track, name) => track.calls.filter((call) => call.name === name);

await checkWithSpeedscope({
  async "there is a track for each thread and for interrupts, with the hooks' cost taken out"(visit) {
    const tracks = await readWithSpeedscope(visit, "server.chrome");
    assert.deepEqual(tracks.map(({ name }) => name.match(/, (.*) \(tid/)[1]), ["CPU 0", "CPU 1", "CPU 0 interrupts"]);
    const parses = named(tracks[0], "json::parse");
    assert.deepEqual(parses.map(({ length }) => length), parses.map((_, call) => (call === 150 ? 5000 : 100 + (call % 10))));
    assert.equal(parses.length, 200);
    assert.ok(parses.every(({ depth }) => depth === 2));
    assert.ok(named(tracks[0], "net::send").every(({ self }) => self === 30));
    assert.deepEqual(named(tracks[2], "app::tick").map(({ depth, length }) => [depth, length]), Array(4).fill([1, 400]));
  },

  async "threads have their names, and spans have tracks of their own"(visit) {
    const tracks = await readWithSpeedscope(visit, "unix.chrome");
    const spans = (title) => tracks.find(({ name }) => name.includes(`, ${title} (tid`)).calls.map(({ name, depth, length }) => [name, depth, length]);
    assert.deepEqual(spans("worker, thread 2 locks and waits"), [["holds QUEUE", 0, 200], ["waits for QUEUE", 0, 700], ["holds QUEUE", 0, 100], ["holds TABLE+0x8", 1, 100]]);
    assert.deepEqual(spans("CPU 0 interrupts off"), [["interrupts off", 0, 3000]]);
    assert.deepEqual(spans("shell, thread 1 locks and waits").map(([name]) => name), ["<waiting for a CPU>"]);
    assert.equal(spans("logger, thread 3")[0][0], "log::flush");
  },

  async "calls that take no time still nest"(visit) {
    const [{ calls }] = await readWithSpeedscope(visit, "instant.chrome");
    assert.equal(calls.map(({ name, depth }) => name + depth).join(" "), "outer0 a1 b2 a1 b2 a1 b2 again0 again0");
  },

  async "a wrapped ring nests, and its loss is shown"(visit) {
    const tracks = await readWithSpeedscope(visit, "wrapped.chrome");
    assert.deepEqual(tracks[1].calls.map(({ name, depth }) => name + depth), ["app::flush0", "net::send1", "idle0"]);
    const { otherData, traceEvents } = JSON.parse(readFileSync("wrapped.chrome", "utf8"));
    assert.equal(otherData.lost_events, 2);
    assert.deepEqual(traceEvents.filter(({ ph }) => ph === "i").map(({ name }) => name), ["CPU 1: 2 earlier events lost"]);
  },

  async "names stay as they are"(visit) {
    const [{ calls }] = await readWithSpeedscope(visit, "hostile.chrome");
    assert.deepEqual(calls.map(({ name }) => name), [...HOSTILE, "bell\x07\x1b[31m\uffff", "f", "f:two\nlines\0"]);
  },
});
