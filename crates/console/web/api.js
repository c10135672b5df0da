// Requests to the JSON API, and the login that they carry.

const LOGIN = "levee-login";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @returns {{user: string, token: string} | null} */
export const login = () => JSON.parse(sessionStorage.getItem(LOGIN) ?? "null");

/**
 * @param {string} user
 * @param {string} password
 */
export async function signIn(user, password) {
  const granted = await request("POST", "login", { json: { user, password } });
  sessionStorage.setItem(LOGIN, JSON.stringify(granted));
}

export async function signOut() {
  try {
    await request("DELETE", "login");
  } finally {
    sessionStorage.removeItem(LOGIN);
  }
}

/**
 * @typedef {Record<string, string | number | null | undefined>} Params
 * @param {Params} params Those without a value are left out.
 */
export function queryOf(params) {
  const given = Object.entries(params).filter(([, value]) => value != null);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return query.size > 0 ? `?${query}` : "";
}

/**
 * The window gets a `signedout` event if the server wants a login that the request lacks.
 * @param {string} method
 * @param {string} path
 * @param {{params?: Params, json?: object, body?: BodyInit, signal?: AbortSignal}} [options]
 * @returns {Promise<any>}
 */
export async function request(method, path, { params = {}, json, body, signal } = {}) {
  const headers = new Headers(json && { "Content-Type": "application/json" });
  const token = login()?.token;
  if (token) headers.set("Authorization", `Bearer ${token}`);
  body = json ? JSON.stringify(json) : body;

  const url = `api/${path}${queryOf(params)}`;
  const response = await fetch(url, { method, headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "The server cannot be reached");
  });
  if (response.ok) return response.json();
  if (response.status === 401 && path !== "login" && token === login()?.token) {
    sessionStorage.removeItem(LOGIN);
    dispatchEvent(new Event("signedout"));
  }
  // A proxy's errors are not ours, and not JSON.
  const { error } = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw new ApiError(response.status, error);
}
