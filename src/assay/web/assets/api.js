// Asking the server.
import { queryOf } from "../../report/assets/address.js";

const WRITE_MS = 8000;
const READ_MS = 120000;

export class Refusal extends Error {
  constructor(/** @type {string} */ message, /** @type {boolean} */ mayPass) {
    super(message);
    // Whether the same request may work later.
    this.mayPass = mayPass;
  }
}

/** A GET, or with `body` a POST. It ends in time, also where the server hangs. */
export async function ask(/** @type {string} */ path, place = {}, /** @type {any} */ body = undefined) {
  const writing = body && { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  let response, reply;
  try {
    response = await fetch(`api/${path}?${queryOf(place)}`, { ...writing, signal: AbortSignal.timeout(body ? WRITE_MS : READ_MS) });
    reply = await response.json();
  } catch {
    throw new Refusal("The server does not answer.", true);
  }
  if (!response.ok) throw new Refusal(reply.error, response.status !== 400);
  return reply;
}
