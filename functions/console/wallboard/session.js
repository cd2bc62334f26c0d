// Stores the API key, and propagates a sign-out to every tab.

const API_KEY_ITEM = "switchboard-key";
/** In `localStorage`, the time of the last sign-out. In `sessionStorage`, its value at sign-in.
 * They differ in a tab that was unloaded during a sign-out, and so missed the broadcast. */
const SIGN_OUT_ITEM = "switchboard-sign-out";
const STORAGE_NAMES = /** @type {const} */ (["sessionStorage", "localStorage"]);

/** Returns null if `operation` throws, as storage does when it is blocked or full. The key then
 * lasts until the page is unloaded.
 * @template T @param {() => T} operation */
function tryStorage(operation) {
  try {
    return operation();
  } catch {
    return null;
  }
}

// Firefox treats a BroadcastChannel as storage.
const signOutChannel = tryStorage(() => new BroadcastChannel(SIGN_OUT_ITEM));

/** @param {Storage} storage */
const getSignOutTime = (storage) => storage.getItem(SIGN_OUT_ITEM) ?? "";

function loadApiKey() {
  return tryStorage(() => {
    if (getSignOutTime(sessionStorage) !== getSignOutTime(localStorage)) {
      sessionStorage.removeItem(API_KEY_ITEM);
    }
    return sessionStorage.getItem(API_KEY_ITEM) ?? localStorage.getItem(API_KEY_ITEM);
  });
}

/** @param {string} apiKey @param {boolean} isPersistent Whether it outlasts the tab. */
function storeApiKey(apiKey, isPersistent) {
  tryStorage(() => {
    sessionStorage.setItem(SIGN_OUT_ITEM, getSignOutTime(localStorage));
    (isPersistent ? localStorage : sessionStorage).setItem(API_KEY_ITEM, apiKey);
  });
}

/** Removes `apiKey` only where it is stored: another tab may have stored a newer key.
 * @param {string} apiKey */
function removeApiKey(apiKey) {
  for (const name of STORAGE_NAMES) {
    tryStorage(
      () => window[name].getItem(API_KEY_ITEM) === apiKey && window[name].removeItem(API_KEY_ITEM),
    );
  }
}

function broadcastSignOut() {
  for (const name of STORAGE_NAMES) tryStorage(() => window[name].removeItem(API_KEY_ITEM));
  tryStorage(() => localStorage.setItem(SIGN_OUT_ITEM, String(Date.now())));
  signOutChannel?.postMessage(null);
}

/** @param {() => void} listener Called when another tab signs out. */
function addSignOutListener(listener) {
  signOutChannel?.addEventListener("message", () => {
    tryStorage(() => sessionStorage.removeItem(API_KEY_ITEM));
    listener();
  });
}
