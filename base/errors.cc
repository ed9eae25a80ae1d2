#include "base/errors.h"

#include <cerrno>
#include <system_error>

namespace stepscope::internal::base {
namespace {

ErrorCode CodeFor(int error_number) {
  switch (error_number) {
    case ENOENT:
      return ErrorCode::kNotFound;
    case EEXIST:
      return ErrorCode::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return ErrorCode::kPermissionDenied;
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC:
      return ErrorCode::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
      return ErrorCode::kFailedPrecondition;
    case EINVAL:
    case ELOOP:
    case ENAMETOOLONG:
      return ErrorCode::kInvalidArgument;
    default:
      return ErrorCode::kUnknown;
  }
}

}  // namespace

Error SystemError(const std::string& action, int error_number) {
  return {CodeFor(error_number), action + ": " + std::generic_category().message(error_number)};
}

}  // namespace stepscope::internal::base
