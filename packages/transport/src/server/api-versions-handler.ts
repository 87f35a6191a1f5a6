import { type Api, ApiVersions, encodeResponse, ErrorCode, type FramePart } from '@highwater/protocol';
import { type Handler, handler } from './handler.ts';

const SOFTWARE_LABEL = /^[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?$/i;

type VersionRange = Record<'apiKey' | 'minVersion' | 'maxVersion', number>;

function rangeOf({ key, minVersion, maxVersion }: Api): VersionRange {
  return { apiKey: key, minVersion, maxVersion };
}

/** ApiVersions advertises exactly the APIs that have handlers. From v3 clients name their software (KIP-511). */
export function apiVersionsHandler(others: readonly Handler[], isLoginRequired: () => boolean): Handler {
  const isListed = ({ onlyWithLogins, isAdvertised }: Handler): boolean =>
    (!onlyWithLogins || isLoginRequired()) && isAdvertised?.() !== false;
  const ranges = (): VersionRange[] =>
    [ApiVersions, ...others.filter(isListed).map(({ api }) => api)]
      .map(rangeOf)
      .sort((a, b) => a.apiKey - b.apiKey);
  return handler(
    ApiVersions,
    ({ clientSoftwareName, clientSoftwareVersion }, { version }) =>
      version < 3 || (SOFTWARE_LABEL.test(clientSoftwareName) && SOFTWARE_LABEL.test(clientSoftwareVersion))
        ? { apiKeys: ranges() }
        : { errorCode: ErrorCode.INVALID_REQUEST, apiKeys: [] },
    { needsNoLogin: true },
  );
}

/** The answer to an ApiVersions request that is too new to read: in the oldest layout, with the range to retry in. */
export function encodeUnsupportedApiVersions(correlationId: number): FramePart[] {
  const response = { errorCode: ErrorCode.UNSUPPORTED_VERSION, apiKeys: [rangeOf(ApiVersions)] };
  return encodeResponse(ApiVersions, 0, correlationId, response);
}
