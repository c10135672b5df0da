// Who is connected.

import { request } from "../api.js";
import { h, render } from "../dom.js";
import { Feed } from "../feed.js";
import * as feeds from "../feeds.js";
import { bytes, count, duration, plural } from "../format.js";
import { openAction } from "../parts/dialog.js";
import { table } from "../parts/table.js";
import { badge, button, code, empty, heading, input, latest, notice } from "../parts/widgets.js";

/** @typedef {{count: number, clients: Connection[]}} Listing */

const FLAGS = { b: "Blocked", P: "Subscribed", x: "In MULTI", O: "Monitor", t: "Tracking" };

/** @param {Visit} visit */
export function clientsPage({ signal }) {
  /** @type {Feed<Listing>} */
  const listing = new Feed(
    () => 3000 + (feeds.overview.value?.server?.clients ?? 0),
    () => request("GET", "clients", { params: { containing: filter.value.trim() } }),
  );
  const label = "Filter by address, name, user or command";
  const oninput = () => listing.refresh();
  const filter = input({
    type: "search",
    class: "long",
    placeholder: label,
    "aria-label": label,
    oninput,
  });

  /** @type {import("../parts/table.js").Column<Connection>[]} */
  const columns = [
    ["Client", (it) => [h("b", {}, it.address), h("small", {}, it.name && code(it.name))], "lead"],
    ["User", (it) => it.user],
    ["Library", (it) => it.library || "–", "name"],
    ["Last command", (it) => [it.command ? code(it.command) : "–", states(it)]],
    ["Database", (it) => it.db, "number"],
    ["Age", (it) => duration(it.age_seconds), "number"],
    ["Idle", (it) => duration(it.idle_seconds), "number"],
    ["Buffers", (it) => bytes(it.bytes), "number"],
    [
      "Actions",
      (it) =>
        button("Disconnect", () => disconnect(it, listing), { kind: "small", of: it.address }),
      "buttons",
    ],
  ];
  /** @param {Listing} listing */
  function show({ count: all, clients }) {
    if (all === 0) return empty(filter.value ? "No client matches" : "No client is connected");
    const extent = all > clients.length && `, of which ${count(clients.length)} are shown`;
    return [table(columns, clients, (it) => it.id), h("footer", {}, plural(all, "client"), extent)];
  }
  const list = h("section", { class: "card" });
  listing.watch(signal, () => render(list, latest(listing, show)));
  return [heading("Clients", "Those that hold most in buffers come first.", filter), list];
}

/** @param {Connection} client */
const states = ({ flags }) =>
  Object.entries(FLAGS).map(
    ([flag, state]) => flags.includes(flag) && [" ", badge("plain", state)],
  );

/**
 * @param {Connection} client
 * @param {Feed<Listing>} listing
 */
function disconnect({ id, address, name }, listing) {
  const plan = async () => ({
    summary: notice(
      "warn",
      ["This will drop the connection from ", code(address), name && [", named ", code(name)]],
      ", with any replies that it has not read, its subscriptions and its open transaction.",
    ),
    label: "Disconnect",
    async run() {
      await request("DELETE", "clients", { params: { id } });
      listing.refresh();
      return `Disconnected ${address}.`;
    },
  });
  openAction({ title: "Disconnect client", plan, isCheap: () => true });
}
