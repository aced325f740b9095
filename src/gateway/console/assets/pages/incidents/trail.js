// The list that was last on screen, so that an incident's page can lead back to it and along it.

import { href } from "../../lib/address.js";

/** @type {{query: Query, ids: number[]}} */
let trail = { query: {}, ids: [] };

/** @param {Query} query @param {Incident[]} incidents */
export function rememberList(query, incidents) {
  trail = { query, ids: incidents.map(({ id }) => id) };
}

/** @param {number} id */
export function trailAround(id) {
  const place = trail.ids.indexOf(id);
  const [previous, next] = place < 0 ? [] : [trail.ids[place - 1], trail.ids[place + 1]];
  return { list: href("incidents", trail.query), previous, next };
}
